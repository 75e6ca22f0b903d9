"""One module for each family of features. A feature is a plain measurement, and none reads another family."""
