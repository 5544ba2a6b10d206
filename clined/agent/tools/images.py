"""Pictures for the model. One that a provider refuses would spoil every later request."""

import base64
import io
from typing import BinaryIO

import PIL.Image
import PIL.ImageOps

from clined.core.errors import ToolError
from clined.core.messages import Image

MAX_EDGE = 1568  # providers scale down anything larger themselves
MAX_BYTES = 750_000
MAX_PIXELS = 64_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def read_image(file: BinaryIO) -> tuple[Image, str]:
    """The picture, encoded anew within those bounds, and a line about the original."""
    try:
        with PIL.Image.open(file, formats=_FORMATS) as original:
            about = f"A {original.format} image of {original.width}x{original.height} pixels."
            if original.width * original.height > MAX_PIXELS:
                raise ToolError(f"{about} That is too large to show.")
            original.thumbnail((MAX_EDGE, MAX_EDGE))
            picture = PIL.ImageOps.exif_transpose(original).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        raise ToolError("The file is not an image that can be read.") from None
    picture.save(encoded := io.BytesIO(), kind := "png")
    for quality in (85, 50, 20):
        if encoded.tell() > MAX_BYTES:
            picture.convert("RGB").save(encoded := io.BytesIO(), kind := "jpeg", quality=quality)
    return Image(f"image/{kind}", base64.b64encode(encoded.getvalue()).decode()), about
