"""Statistics, solvers, fitted forms and decisions: arrays in, arrays out."""
