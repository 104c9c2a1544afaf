"""Every failure that orch explains to the user, and the exit status that it earns."""


class OrchError(Exception):
    """Something went wrong that a message explains better than a traceback."""

    exit_status = 1


class UsageError(OrchError):
    """The command line, or a file that it names, is wrong."""

    exit_status = 2


class BuildError(OrchError):
    """One build cannot be made; the others go on."""


def explain(error: OrchError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{path}: {error.strerror}" if path else error.strerror
    return str(error)
