"""Takes builds from a recipe to a verified folder, each in a process of its own."""
