"""An evolutionary search that goes on from the staged result."""
