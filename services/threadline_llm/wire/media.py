"""Images and documents: which a format can carry, and the text that stands for the rest."""

from base64 import b64encode

from threadline.core.messages import Media

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"


def kind_of(media: Media) -> str:
    return media.media_type.partition(";")[0].strip().lower()


def base64_of(media: Media) -> str | None:
    """Its bytes, whether it holds them itself or in a data URL."""
    if media.data:
        return b64encode(media.data).decode()
    url = media.url or ""
    return (url.partition(";base64,")[2] or None) if url.startswith("data:") else None


def data_url(media: Media) -> str | None:
    return f"data:{kind_of(media)};base64,{data}" if (data := base64_of(media)) else None


def web_url(media: Media) -> str | None:
    return media.url if media.url and media.url.startswith(("http://", "https://")) else None


def in_words(media: Media) -> str:
    """A text file's text. For any other, a note that it was there."""
    kind = kind_of(media)
    if media.data is not None and (kind.startswith("text/") or kind == "application/json"):
        return f"[{media.name or kind}]\n{media.data.decode(errors='replace')}\n"
    return f"[{media.name or web_url(media) or 'A file'} ({media.media_type}) cannot be shown to this model.]"
