"""How results are shown: the CSV and the terminal."""
