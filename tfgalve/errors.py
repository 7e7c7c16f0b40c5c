"""The ways in which tfgalve says no."""


class BadInput(ValueError):
    """The data, a path or a setting can't be used. The command line exits with 2."""


class ServerError(BadInput):
    """The model server can't be reached, or refuses the request."""


class NotCertified(RuntimeError):
    """No certificate passed, or it was refuted. The command line exits with 3."""
