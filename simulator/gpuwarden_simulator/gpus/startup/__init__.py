"""Goes on PYTHONPATH, so it holds nothing but `sitecustomize`."""
