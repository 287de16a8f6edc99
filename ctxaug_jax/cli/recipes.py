"""`ctxaug recipes`."""

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.recipes import shipped_recipes


def run(name: str | None = None, /) -> None:
    """List the recipes that come with the package, or print one to start your own from.

    Args:
        name: A recipe to print. `--config` and `experiment` take these names too.
    """
    texts = {known: path.read_text("utf-8") for known, path in shipped_recipes().items()}
    if name is None:
        width = max(map(len, texts))
        for known, text in texts.items():
            print(f"{known:<{width}}  {text.splitlines()[0].removeprefix('# ')}")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise CtxaugError(f"There is no recipe {name!r}. `ctxaug recipes` lists them.")
