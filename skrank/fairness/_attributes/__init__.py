"""The protected columns, their copies, and the groups that they form."""
