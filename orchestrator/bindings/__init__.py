"""The headers and the CMake and pkg-config files that users build against, from templates."""
