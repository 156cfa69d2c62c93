"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names the file or value, and the cause."""


class SettingError(InputError):
    """A setting's name or value cannot be used. A front end can add the name of the file that it came from."""


class CheckpointError(InputError):
    """An existing checkpoint file cannot be resumed: it is of another run, damaged, unreadable or no checkpoint."""
