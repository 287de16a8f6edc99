"""Image files: headers, orientation, bit depth and pixels."""
