"""The Python that runs in the browser. It decides what each screen says and what the device does."""
