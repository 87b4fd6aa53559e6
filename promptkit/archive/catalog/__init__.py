"""Every thread under a path, with its usage summed in advance and cached.

    catalog = threads.open_catalog(path, Problems())
    titles = [thread.title for thread in catalog.threads.values()]

`surveys` reads each file once, in `workers`. `refresh` joins files that may repeat one another into
`families`. `counting` divides a family's requests among its threads and sums them into buckets, `pricing`
prices those, and `store` keeps the result. `forgetting` removes what has since left history.
"""
