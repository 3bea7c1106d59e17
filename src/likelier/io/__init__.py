"""Tables, folders and model files."""
