"""The toolbox of all three packages: checks, errors, display, files, results and compilation."""
