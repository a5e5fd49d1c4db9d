"""What shows that the code which was built and ran has checks in it."""
