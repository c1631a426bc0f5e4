from IPython.utils.capture import capture_output


def run_all(shell, notebook):
    """What each code cell shows, by its id. Every cell must succeed."""
    shown = {}
    for name, cell in notebook.cells.items():
        if cell.cell_type == "code":
            with capture_output() as captured:
                assert shell.run_cell(cell.source).success, name
            shown[name] = [output.data for output in captured.outputs]
    return shown
