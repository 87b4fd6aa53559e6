"""Draw the README's picture from the bundled example: `python -m tests.viewer.screenshot`."""

import asyncio
import re
from pathlib import Path

from promptkit.fixtures import EXAMPLE
from tests.viewer.drivers import viewing

PICTURE = Path(__file__).parents[2] / "docs" / "viewer.svg"
FONTS = 'Menlo, "DejaVu Sans Mono", Consolas, monospace'


async def draw():
    async with viewing(EXAMPLE, size=(124, 41)) as user:
        await user.press("G", "i", "/")
        await user.type("Keep money in whole cents")
        await user.press("enter")
        picture = user.app.export_screenshot(title="promptkit view", simplify=True)
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = re.sub(r"terminal-\d+", "terminal", picture).replace("Fira Code, monospace", FONTS)
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    # These fonts are a little narrower than the one that Rich lays its cells out for.
    return picture.replace("font-size: 20px", "font-size: 20.26px")


if __name__ == "__main__":
    PICTURE.write_text(asyncio.run(draw()), encoding="utf-8")
