import pytest

from pipeline.errors import InputError
from pipeline.operations import user_lists
from pipeline.operations.user_lists import users_to_erase

USERS = ["007", "auth0|7", "用户 1"]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "ids").write_bytes(content if isinstance(content, bytes) else content.encode())
        return users_to_erase([], str(tmp_path / "ids"), columns=["uid"])

    return read


@pytest.mark.parametrize(
    "content",
    [
        "007\nauth0|7\n用户 1",
        "\ufeff007 \r\n\r\n  auth0|7\r\n用户 1\r\n007\r\n",
        '007\r"auth0|7"\r用户 1,\r,\r',
        "User ID\n007\nauth0|7\nUser ID\n用户 1\n",
        "Requests of March;\n\nasked;UID;\n1.3.;007;\n;;\n2.3.;auth0|7;\n3.3.;用户 1;\n",
        '"note"\t"userId"\n"a, b"\t"007"\n\tauth0|7\nc\t用户 1\n',
    ],
)
def test_a_list_as_people_save_it_gives_the_same_ids(read, content):
    assert read(content) == USERS


def test_a_separator_inside_a_quoted_name_does_not_shift_the_ids_column(read):
    assert read('"name, in full",user_id,email\nAda,007,ada@example.org\n') == ["007"]


def test_quotes_keep_an_id_as_it_is(read):
    assert read('"a,b"\n"c;d"\n" e "\n') == ["a,b", "c;d", " e "]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no user id"),
        ("user_id\n", "holds no user id"),
        ("a\nuser_id\nb\n", "line 1: is this an id or a title"),
        ("a,b,c\n", "line 1: it has more columns"),
        ("name;asked\n7;today\n", "line 1: it has more columns"),
        ("user_id,asked\n7,today\n,today\n", "line 3: it has no user id"),
        ('a\n"b\nc\n', "line 2: a quote is not closed"),
        ('"asked,user_id"\n"today,7"\n', "line 2: it has no user id"),
        ("1.23457E+11\n", "a spreadsheet has rounded"),
        ('["a"]', "not a list of ids"),
        ('{"user_id": "a"}', "not a list of ids"),
        ("a\nb\n".encode("utf-16"), "UTF-8"),
        ("a\nb\n".encode("utf-16-le"), "UTF-8"),
        ("x" * 513, "1 to 512 bytes"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_no_ids_an_empty_id_a_missing_file_and_too_many_ids_are_refused(monkeypatch):
    monkeypatch.setattr(user_lists, "MOST_USERS", 2)
    for given, file, cause in [([], None, "Name the"), ([""], None, "cannot be"), ([], "/no/such", "Cannot read")]:
        with pytest.raises(InputError, match=cause):
            users_to_erase(given, file, ["user_id"])
    with pytest.raises(InputError, match="one erasure takes 2"):
        users_to_erase(USERS, None, ["user_id"])


def test_the_column_is_found_by_the_logs_whole_name_and_must_be_the_only_one(tmp_path):
    file = tmp_path / "requests.csv"
    file.write_text("id,user.id\n1,901\n")
    assert users_to_erase([], str(file), ["user.id"]) == ["901"]
    file.write_text("anonymousId,userId\nd1,901\n")
    with pytest.raises(InputError, match="2 columns name user ids"):
        users_to_erase([], str(file), ["userId", "anonymousId"])
