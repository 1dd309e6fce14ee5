"""Raw tables as typed columns, and the labels that go with their rows."""
