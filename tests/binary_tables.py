"""One small table in each binary form that varspace reads."""

import io

import numpy as np
import openpyxl

ROWS = [[0.5, -2], [1.125, 1500.5], [3, 0.25]]
ARRAY = np.array(ROWS)


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    return saved(book.save)


FORMS = {
    "npy": saved(np.save, ARRAY),
    "npy of another layout": saved(np.save, np.asfortranarray(ARRAY.astype(">f4"))),
    "records": saved(np.save, np.rec.fromarrays([["a", "b", "c"], *ARRAY.T], names="who,x,y")),
    "npz": saved(np.savez, ARRAY[:, :1], ARRAY[:, 1]),
    "npz with y first": saved(np.savez_compressed, y=ARRAY[:, 1], X=ARRAY[:, :1], seed=3),
    "npz of one table": saved(np.savez, data=ARRAY),
    "xlsx": workbook(a=[["x", "y"], *ROWS]),
    "xlsx without header": workbook(a=ROWS),
    "xlsx with a title and margins": workbook(
        about=[["Read me"]], a=[["Title"], [], [None, "x", "y"], *([None, *row] for row in ROWS)]
    ),
    "xlsx with numbers as text": workbook(a=[["x", "y"], [" 0.5", "-2"], *ROWS[1:]]),
}
