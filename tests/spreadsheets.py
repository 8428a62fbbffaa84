"""What a person does with a workbook."""

import openpyxl

from tests.conftest import label_of


def write_xlsx(path, header, rows):
    book = openpyxl.Workbook()
    for row in [header, *rows]:
        book.active.append(row)
    for row in book.active.rows:
        for cell in row:
            cell.data_type = "s" if cell.data_type == "f" else cell.data_type  # a text that starts with =
    book.save(path)


def read_xlsx(path):
    header, *rows = openpyxl.load_workbook(path).worksheets[0].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def fill_xlsx(path, label=label_of):
    """Set each row's label from its text. A label of None leaves the row as it is."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].rows
    names = [cell.value for cell in header]
    for row in rows:
        if answer := label(row[names.index("text")].value):
            row[names.index("label")].value = answer
    book.save(path)
