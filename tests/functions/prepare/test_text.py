from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from tests.support import assert_close, load


def test_agrees_with_scikit_learn(con):
    documents = ["Crème brûlée, CRÈME fraîche!", "Привет, мир. МИР_2 мир", "", "a crème for 2", "ΟΔΟΣ οδος"]
    load(con, id=[1, 2, 3, 4, 5, 6], count=[*documents, None])
    counts, weights = (kind(token_pattern=r"\w+").fit(documents) for kind in (CountVectorizer, TfidfVectorizer))
    expected = [
        (row + 1, term, count, weights.transform(documents)[row, column])
        for row, line in enumerate(counts.transform(documents).toarray())
        for column, (term, count) in enumerate(zip(counts.get_feature_names_out(), line, strict=True))
        if count
    ]
    assert_close(con.execute("FROM term_matrix('t', id, count) ORDER BY id, term").fetchall(), expected)


def test_combining_marks_stay_in_their_words(con):
    load(con, id=[1], body=["caf\u00e9 cafe\u0301 हिन्दी"])
    found = con.execute("SELECT term, count FROM term_matrix('t', id, body) ORDER BY term").fetchall()
    assert found == [("caf\u00e9", 2), ("हिन्दी", 1)]
