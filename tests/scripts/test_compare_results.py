import json

from scripts.analysis.compare_results import main


def test_finding_every_object_in_place_of_half_gains_fifty_points(tmp_path, capsys):
    boxes, ids = ([0, 0, 10, 10], [20, 20, 10, 10]), range(1, 5)
    objects = [{"image_id": n, "category_id": 7, "bbox": box} for n in ids for box in boxes]
    files = {
        "labels": {
            "images": [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 40} for n in ids],
            "annotations": [{"id": n, **one} for n, one in enumerate(objects, 1)],
            "categories": [{"id": 3, "name": "absent"}, {"id": 7, "name": "box"}],
        },
        "half": [{**one, "score": 1} for one in objects[::2]],
        "all": [{**one, "score": 1} for one in objects],
    }
    labels, half, whole = paths = [tmp_path / f"{name}.json" for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_text(json.dumps(content))
    main(str(labels), [half, half], [whole, whole])
    assert capsys.readouterr().out.splitlines() == [
        *[f"{half}: 50.0, {whole}: 100.0"] * 2,
        "better, +50.0 mAP (95% interval +50.0 to +50.0, 2 seeds).",
    ]
