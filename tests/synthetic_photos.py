"""Photos of two classes. The run "format-3-photos" was fitted on the first 160."""

from pictures import noise, write


def write_photos(folder, rows):
    """Grey grain with one patch, whose colour is the class."""
    for row, grain in zip(rows, noise(max(rows) + 1, 8, 8, 1)[rows] // 3, strict=True):
        photo = grain.repeat(3, -1)
        top, left = 4 * (row // 2 % 2), 4 * (row // 4 % 2)
        photo[top : top + 4, left : left + 4, row % 2] += 150
        path = folder / ("red", "green")[row % 2] / f"{row * 7919 % 1009}.png"
        write(path, photo.repeat(10, 0).repeat(10, 1))
