"""The saved file: its container, its values and its older versions. See docs/saving.md."""
