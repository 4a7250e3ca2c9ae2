"""What all operators share: their declaration, conversion, dispatch, gradients and threads."""
