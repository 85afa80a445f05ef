"""The participants' page: `build` makes the site, and `inside` and `web` are what runs in the browser."""
