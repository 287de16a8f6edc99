"""The position-guided GAN: a generator of labelled images, steered by a frozen detector."""
