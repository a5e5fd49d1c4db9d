"""All of our C and C++, a folder a part, with the table and the recipe that build it."""
