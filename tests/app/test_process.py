import sys
from concurrent.futures import ThreadPoolExecutor

import chardet
import chardet.models

from app.process import release_memory
from kitecast.series.reader.formats.delimited import ENCODINGS

TEXTS = {
    "gb18030": "日期,负荷,最高温度,相对湿度",
    "cp932": "日付,電力需要,最高気温です",
    "cp1252": "journée;température;débit",
}


def detected():
    return [chardet.detect(text.encode(name) * 20, include_encodings=ENCODINGS) for name, text in TEXTS.items()]


def test_language_models_are_dropped_and_an_upload_in_progress_does_not_notice():
    expected, loaded = detected(), chardet.models.load_models()
    with ThreadPoolExecutor(2) as pool:
        for upload in [pool.submit(detected) for _ in range(4)]:
            release_memory(None)
            assert upload.result() == expected
    assert chardet.models.load_models() is not loaded


def test_a_chardet_without_that_module_is_left_alone(monkeypatch):
    monkeypatch.delitem(sys.modules, "chardet.models")
    release_memory(None)
    assert "chardet.models" not in sys.modules
