"""The batch, the stage loop, verify-and-refine and tuning."""
