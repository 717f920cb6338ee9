"""The pytest plugin of cuda-sim. Its options and its marker are public, and these modules are not."""
