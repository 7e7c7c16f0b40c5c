"""The forms that labelled images come in: folders, sheets, archives and arrays."""
