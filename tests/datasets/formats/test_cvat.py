from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects

META = """<meta><task><labels><label><name>van</name></label><label><name>car</name></label>
</labels><original_size><width>60</width><height>40</height></original_size></task></meta>"""
BOX = 'xtl="20" ytl="15" xbr="40" ybr="25"'


def test_every_shape_of_an_image(tmp_path):
    xml = f"""<annotations>{META}<image name="a.jpg" width="60" height="40" subset="Train">
    <box label="car" {BOX} occluded="1"><attribute name="colour">red</attribute></box>
    <box label="car" {BOX} rotation="90"/>
    <polygon label="van" points="0,0;10,0;10,10;0,10" group_id="4"/>
    <polygon label="van" points="20,0;30,0;30,10;20,10" group_id="4"/>
    <ellipse label="van" cx="30" cy="20" rx="10" ry="5"/>
    <mask label="car" rle="1, 4, 1" left="7" top="9" width="3" height="2"/>
    <points label="car" points="3,4"/><tag label="van"/>
    </image><image name="b.jpg" width="60" height="40" subset="Test"/></annotations>"""
    data = load_dataset(lay_out(tmp_path, {"annotations.xml": xml, "a.jpg": 1, "b.jpg": 2}))
    assert (data.classes, data.splits) == (("van", "car"), {"Test": ("b",), "Train": ("a",)})
    assert objects(data)["a"] == [
        ("car", 20, 15, 40, 25),
        ("car", 25, 10, 35, 30),
        ("van", 0, 0, 30, 10),
        ("van", 20, 15, 40, 25),
        ("car", 7, 9, 10, 11),
    ]
    record = data.records[0]
    assert record.masks[2].decode().area == 200
    assert record.masks[4].decode().pixels.tolist() == [[0, 1, 1], [1, 1, 0]]
    assert record.extras.objects[0] == {"attributes": {"colour": "red", "occluded": True}}
    assert [one.what for one in data.skipped] == ["the points 'car' in a.jpg"]


def test_a_track_labels_the_frames_that_it_is_in(tmp_path):
    xml = f"""<annotations>{META}<track id="0" label="car">
    <box frame="0" outside="0" {BOX}/><box frame="1" outside="1" {BOX}/></track></annotations>"""
    files = {"annotations.xml": xml, "images/frame_000000.jpg": 1, "images/frame_000001.jpg": 2}
    found = objects(load_dataset(lay_out(tmp_path, files)))
    assert found == {"frame_000000": [("car", 20, 15, 40, 25)], "frame_000001": []}
