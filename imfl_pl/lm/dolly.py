"""What to use where the paper's models cannot be fetched."""

_BASE_SIZES = {"databricks/dolly-v2-3b": "2.8", "databricks/dolly-v2-7b": "6.9", "databricks/dolly-v2-12b": "12"}


def base_instead(name: str) -> str:
    """For a dolly model, name the model that it was tuned from, and the shipped config of that. Otherwise give ""."""
    size = _BASE_SIZES.get(str(name).lower())
    if size is None:
        return ""
    return (
        f"Its publisher may have withdrawn it. Its base model is Pythia {size}B (EleutherAI/pythia-{size}b): use "
        f"`--config student/pythia-{size}b` in its place, or set `name` to a folder that holds a copy."
    )
