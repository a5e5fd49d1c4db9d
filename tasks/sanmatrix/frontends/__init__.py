"""One module for each front end. Nothing outside this package asks which one it has."""
