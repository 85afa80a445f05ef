"""How a wearer gets each vendor's export, in words for the participants' page. Most wearers first."""

_TAKEOUT = "Choose Next step, then Create export. Google emails a link, usually within hours."

DIRECTIONS: dict[str, tuple[str, ...]] = {
    "Apple Health": (
        "Open the Health app and tap your picture or initials.",
        "Tap Export All Health Data. It can take several minutes.",
        "Choose Save to Files. The file is called export.zip.",
    ),
    "Health Connect": (
        "In Android's Settings, search for Health Connect.",
        "Tap Manage data, then Backup and restore, and set up a scheduled export.",
        "Once it has run, download Health Connect.zip from where you chose to save it.",
    ),
    "Samsung Health": (
        "Open Samsung Health's Settings and tap Download personal data.",
        "In My Files, open Download, then Samsung Health.",
        "Press and hold the newest folder, and compress it to a zip.",
    ),
    "Fitbit": (
        "Open takeout.google.com, choose Deselect all, and tick Fitbit or Google Health.",
        _TAKEOUT,
        "Download the file, or all of them if there are several.",
    ),
    "Garmin": (
        "Sign in at garmin.com/account/datamanagement and choose Export Your Data.",
        "Garmin emails a link, usually within two days. Download the zip.",
    ),
    "Google Fit": (
        "Open takeout.google.com, choose Deselect all, and tick Fit.",
        _TAKEOUT,
        "Download the file, or all of them if there are several.",
    ),
    "Mi Fitness": (
        "Sign in at account.xiaomi.com. Under Privacy, choose Manage your data and download Mi Fitness.",
        "Xiaomi emails a link and a password. Unpack the zip with that password.",
        "Use the file whose name ends in aggregated_fitness_data.csv.",
    ),
    "Zepp Life": (
        "In Zepp Life or Zepp, open Profile, then Settings, then the privacy or user rights page.",
        "Choose Export data, and tick Activity and Sleep.",
        "Zepp emails a link and a password. Unpack the zip with it, and use the ACTIVITY and SLEEP files.",
    ),
    "Oura": (
        "Sign in at membership.ouraring.com and choose Export data.",
        "Request your data, and download the zip when it is ready.",
    ),
    "Whoop": (
        "In the Whoop app, open More, then App Settings, then Data Export.",
        "Whoop emails a link, usually within an hour. Download the zip.",
    ),
    "Withings": (
        "In the Withings app, open your profile's settings and choose Export All Health Data.",
        "Withings emails a link. Download the zip.",
    ),
    "Any other device": (
        "Make a table with one row for each day, and a column called date, written like 2027-03-01.",
        "Add the columns that you have: steps, sleep_minutes and resting_heart_rate.",
        "Save it as CSV.",
    ),
}
