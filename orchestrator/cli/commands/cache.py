"""`orch cache`"""

import typer

cache = typer.Typer(no_args_is_help=True, help="Show or empty the build cache.")


@cache.command("dir")
def show_folder() -> None:
    """Print where the cache is: ORCH_CACHE_DIR, or the user's cache folder."""
    from orchestrator.pipeline.cache.store import cache_folder

    print(cache_folder())


@cache.command()
def clean() -> None:
    """Empty the cache. Files that orch did not write stay."""
    from orchestrator.pipeline.cache.store import Store, cache_folder
    from orchestrator.report.console import print_note

    store = Store(cache_folder())
    print_note(f"removed {store.clean() / 1e6:.1f} MB from {store.folder}")
