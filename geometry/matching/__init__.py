"""What registration needs under any metric: poses, data terms, results, atlases and their files."""
