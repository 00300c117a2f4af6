"""What is found in texts and images, each leak beside a clean twin."""

import io

import numpy as np
import pytest
from data_support import find_codes, list_pairs, make_image, make_texts
from PIL import Image, ImageEnhance, ImageOps
from sklearn.datasets import load_digits

import heldout

TRAIN, TEST = make_texts(300, 0), make_texts(100, 1)
FILLER = make_texts(10, 2, word_count=200)
TEXT_ALTERATIONS = {
    "reformatted": lambda text, index: text.upper().replace(" ", " \N{EM DASH}\n"),
    "edited": lambda text, index: " ".join(
        word for position, word in enumerate(text.split()) if position % 15
    ),
    "embedded": lambda text, index: f"{FILLER[index]} {text}",
    "excerpted": lambda text, index: text[text.index(" ", 40) :],
}


@pytest.mark.parametrize("alter", TEXT_ALTERATIONS.values(), ids=TEXT_ALTERATIONS)
def test_altered_texts_are_paired_with_their_sources(alter):
    audit = heldout.audit_data(TRAIN, [alter(TRAIN[index], index) for index in range(10)] + TEST)
    assert [finding.code for finding in audit.findings] == ["HO407"]
    assert list_pairs(audit) == [(row, row) for row in range(10)]


def test_texts_that_share_a_template_or_a_common_phrase_are_no_copies():
    texts = [f"{text} {FILLER[index % 3]}" for index, text in enumerate(make_texts(400, 3, word_count=12))]
    texts[::10] = ["thanks", "ok", "", "see you"] * 10
    assert not find_codes(texts[:300], texts[300:])


def test_a_script_without_spaces_is_matched_by_characters():
    texts = ["".join(map(chr, row)) for row in np.random.default_rng(0).integers(0x4E00, 0x5000, (60, 50))]
    assert list_pairs(heldout.audit_data(texts[:50], [texts[7][:20] + texts[7][22:], *texts[50:]])) == [
        (0, 7)
    ]


def test_copies_among_short_texts_are_found():
    names = list(dict.fromkeys(make_texts(1500, 4, word_count=3)))[:1000]
    assert "20 of 220 rows" in find_codes(names[:800], names[780:])["HO402"].message


def compress_image(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=40)
    return Image.open(buffer)


IMAGE_ALTERATIONS = [
    compress_image,
    lambda image: image.resize((48, 48)),
    ImageOps.mirror,
    ImageOps.flip,
    ImageOps.grayscale,
    lambda image: image.rotate(90, expand=True),
    lambda image: ImageOps.crop(image, (6, 2, 4, 6)),
    lambda image: ImageEnhance.Brightness(image).enhance(0.7),
]


def test_altered_images_are_paired_with_their_sources():
    train, test = [make_image(seed) for seed in range(60)], [make_image(seed) for seed in range(60, 90)]
    copies = [alter(image) for alter, image in zip(IMAGE_ALTERATIONS, train, strict=False)]
    assert list_pairs(heldout.audit_data(train, copies + test)) == [(row, row) for row in range(len(copies))]
    assert not find_codes(train, test)


def test_similar_drawings_of_one_digit_are_no_copies():
    digits = load_digits()
    images = digits.images[digits.target < 3].repeat(2, axis=1).repeat(2, axis=2)
    assert not find_codes(images[::3], images[1::3])
    assert (
        "5 of 184 rows" in find_codes(images[::3], np.vstack([images[:15:3], images[1::3]]))["HO402"].message
    )
