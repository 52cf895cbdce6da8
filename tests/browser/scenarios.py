"""Set-up steps that the persistence tests and the `outage` benchmark share."""

from tests.common import make_regression_frame

TARGET_LABEL = "Target: what to predict"


def prepare_session(user, directory):
    """Give `user` an uploaded data set, an undoable change of target from y to x1, and predictions.

    directory: where to write the uploaded files, private.csv and new.csv.

    Return the text of the Predict page, which is left open.
    """
    data_path = directory / "private.csv"
    make_regression_frame().to_csv(data_path, index=False)
    new_rows_path = directory / "new.csv"
    make_regression_frame(seed=1, row_count=7).to_csv(new_rows_path, index=False)

    user.load_url("ridge")
    user.upload_file(data_path)
    # The upload must survive a switch to another data source and back.
    user.click_button("Sample")
    user.click_button("Upload")
    user.select_option("Target", "x1")
    user.open_page("Predict")
    user.open_tab("Upload rows")
    user.upload_file(new_rows_path, user.main_area)
    text = user.get_text()
    assert "7 of 7 rows predicted" in text
    return text
