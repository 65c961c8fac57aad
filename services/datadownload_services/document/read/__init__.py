"""From a stored document to a file, a page of rows or a stream of them."""
