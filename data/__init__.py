"""What comes in: readers, the image decoder, classes and WordNet, the demo set."""
