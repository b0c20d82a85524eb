"""Live Python objects in, and a runnable result out. This runs in the user's process, beside their torch."""
