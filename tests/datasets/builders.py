"""Small files in each format, written without the package's own writers."""

import io
import json

import numpy as np
import PIL.Image

HEIGHT, WIDTH = 40, 60


def pixels(seed=0, size=(HEIGHT, WIDTH)):
    """A smooth picture with no symmetry, different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return np.array(PIL.Image.fromarray(coarse).resize(size[::-1], PIL.Image.Resampling.BILINEAR))


def picture(seed=0, size=(HEIGHT, WIDTH), kind="JPEG", mode="RGB", orientation=1, **options):
    image = PIL.Image.fromarray(pixels(seed, size)).convert(mode)
    if orientation != 1:
        options["exif"] = PIL.Image.Exif()
        options["exif"][0x0112] = orientation
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def png(array):
    content = io.BytesIO()
    PIL.Image.fromarray(array).save(content, "PNG")
    return content.getvalue()


def lay_out(root, files):
    """Write bytes, text, JSON, or for an integer the JPEG with that seed."""
    for name, content in files.items():
        if isinstance(content, int):
            content = picture(content)
        elif isinstance(content, dict | list):
            content = json.dumps(content)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def coco(images, names=None, size=(HEIGHT, WIDTH)):
    """A COCO document from each file name's annotations. Ids and boxes have defaults."""
    document = {
        "images": [
            {"id": key, "file_name": name, "height": size[0], "width": size[1]}
            for key, name in enumerate(images, 11)
        ],
        "annotations": [
            {"image_id": key, "category_id": 3, "bbox": [5, 8, 20, 10], **entry}
            for key, entries in enumerate(images.values(), 11)
            for entry in entries
        ],
        "categories": [{"id": key, "name": name} for key, name in (names or {3: "owl"}).items()],
    }
    for key, entry in enumerate(document["annotations"], 1):
        entry["id"] = key
    return document


def voc(*objects, head="", size=(HEIGHT, WIDTH)):
    """A VOC document from tuples of a name, four corners and any further XML."""
    text = f"<annotation>{head}<size><height>{size[0]}</height><width>{size[1]}</width></size>"
    for name, left, top, right, bottom, *more in objects:
        text += (
            f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{left}</xmin><ymin>{top}"
            f"</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        )
    return text + "</annotation>"


def objects(data):
    """Each record's class names and boxes, by id."""
    return {
        record.id: [
            (data.classes[label], *box)
            for label, box in zip(
                record.labels, record.boxes.astype(float).round(2).tolist(), strict=True
            )
        ]
        for record in data.records
    }


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def yolo_images(seeds, home="", row="0 0.5 0.5 0.5 0.5\n"):
    """An image and a label file for each `FOLDER/STEM`."""
    images = {f"{home}images/{name}.jpg": seed for name, seed in seeds.items()}
    return images | {f"{home}labels/{name}.txt": row for name in seeds}
