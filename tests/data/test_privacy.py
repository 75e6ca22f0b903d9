from pathlib import Path

import pyarrow as pa
import pytest

from capro.data.errors import CaproError, some
from capro.data.privacy import public_ids, without_private
from capro.data.urls import NumberedUrls, without_secrets

ROOTS = [Path("/home/me/my scrape"), Path("/home/me/my scrape/run"), Path("/elsewhere/images"), Path("/")]
SECRETS = {
    "http://me:pw@host/1.jpg?X-Amz-Signature=abc&X-Amz-Date=1": "http://host/1.jpg",
    "https://me:p@ss/w0rd@a.org/@you/1@2x.jpg": "https://a.org/@you/1@2x.jpg",
    "http://me:p@ss/w?rd@host/1.jpg": "http://host/1.jpg",
    "http://me:pw@host/1@2x.jpg": "http://host/1@2x.jpg",
    "http://me@a.org:12/34@b.org/1.jpg http://ghp_1@b.org": "http://b.org/1.jpg http://b.org",
    "tcp://me:p/w@host:8786": "tcp://host:8786",
    "http://a.org/1?sig=a&w=1&apiKey=b&h=%20#access_token=c&top": "http://a.org/1",
    "http://a.org/1?AWSAccessKeyId=a&amp;Key-Pair-Id=b&amp;w=1&GoogleAccessId=c": "http://a.org/1",
    "http://a.org/my cat.jpg;jsessionid=a?PHPSESSID=b#2": "http://a.org/my cat.jpg#2",
    "http://a.org/?url=http%3A%2F%2Fb.org%2F1%3Ftoken%3Da&w=1": "http://a.org/",
    "http://a.org/?url=http://me:pw@b.org/1?token=a": "http://a.org/",
    "of 'http://a.org/1?key=a', (http://a.org/2?jwt=b).": "of 'http://a.org/1', (http://a.org/2).",
    "http://a.org/1?eyJhbGciOi.J9 http://a.org/2#key": "http://a.org/1 http://a.org/2",
    "http://a.org:8080/home/me/1@2x.jpg?next=/home/me&mail=me@a.org/": "http://a.org:8080/home/me/1@2x.jpg",
    "http://a.org/1?q=my cat&pass=a": "http://a.org/1 cat",
    "http://a.org/1?t=a|b|http://a.org/2?t=c,http://a.org/3": "http://a.org/1|http://a.org/2,http://a.org/3",
    'http://a.org/1?a={"t":"a"}&b=c localhost:80/2?abc': "http://a.org/1 localhost:80/2",
    "//me:pw@a.org/1?rlkey=a": "//a.org/1",
    "a.org/1?abc me:pw@a.org/2 1.jpg?hm=a": "a.org/1 a.org/2 1.jpg",
    r'{"a": "https:\/\/me:pw@a.org\/1?w=1\u0026code=a"}': r'{"a": "https:\/\/a.org\/1"}',
    r'"{\"a\": \"https://a.org/1\u003ft\u003da\"}"': r'"{\"a\": \"https://a.org/1\"}"',
    "http://a.org/http%3A%2F%2Fme%3Apw%40b.org%2F1%3Ft%3Da": "http://a.org/http%3A%2F%2Fb.org%2F1",
}
PATHS = {
    "/home/me/my scrape/a/1.jpg, /home/me/my scrape/run/given/t.csv": "a/1.jpg, given/t.csv",
    "/elsewhere/images/a/1.jpg is under '/elsewhere/images'.": "a/1.jpg is under 'images'.",
    "/home/me/my scrape.old/1.jpg and /Users/Jo Doe/2.jpg": "1.jpg and 2.jpg",
    "second//usr/share/a.tar#b.jpg": "second/a.tar#b.jpg",
    r"C:\Users\Jo Doe\1.jpg": "1.jpg",
    "D:/photos/2.jpg": "2.jpg",
    r"\\server\share\3.jpg": "3.jpg",
    "//server/share/4.jpg": "4.jpg",
    "file:///anywhere/5.jpg": "5.jpg",
}
ORDINARY = [
    "http://a.org:8080/home/me/1@2x.jpg http://minio:9000/@me/What%3F.jpg s3://a/b.tar#c.jpg",
    "A crane? Yes; x=1 & y=2 #birds, see http://a.org/1? Write to mailto:me@a.org, R&D, 50%",
    "my.photos/C#/1.jpg",
    '{"site":"http://a.org","mail":"me@a.org"}',
    "/m/0bt9lr, /wiki/Crane, AC/DC, images/home/1.jpg, //a.org/home/1.jpg, s3://home/me/1.jpg",
]


@pytest.mark.parametrize(
    ("text", "expected"), [*SECRETS.items(), *PATHS.items(), *zip(ORDINARY, ORDINARY, strict=True)]
)
def test_what_is_private_goes_and_all_else_stays(text, expected):
    assert without_private(text, ROOTS) == expected == without_private(expected, ROOTS)
    assert without_secrets(text) == (expected if text in SECRETS else text)
    assert public_ids(pa.chunked_array([[text]]), ROOTS).to_pylist() == [expected]


def test_public_ids_are_unique_and_one_that_was_public_keeps_its_name():
    ids = [["http://a/1?sig=a", "http://a/1", "/home/a/2"], ["http://a/1#2", "http://a/1?sig=b", "/home/b/2"]]
    expected = ["http://a/1#2#2", "http://a/1", "2", "http://a/1#2", "http://a/1#3", "2#2"]
    assert public_ids(pa.chunked_array(ids), []).to_pylist() == expected


def test_different_urls_stay_different_with_no_hash_of_what_they_lost():
    texts = ["http://a/1?id=1", "see http://a/1?id=2.", "http://a/1", "http://me:pw@a/1", "http://a/1?id=1"]
    expected = [
        "http://a/1#url-1",
        "see http://a/1#url-2.",
        "http://a/1",
        "http://a/1#url-3",
        "http://a/1#url-1",
    ]
    assert list(map(NumberedUrls(), texts)) == expected


def test_errors_and_lists_of_names_hold_no_secret():
    for text, expected in SECRETS.items():
        assert some([text]) == str(CaproError(text)) == expected
