"""Reading, writing and adding up on Dask's workers. Dask is imported only when it is used."""
