target_sources(sankan_core PRIVATE
  data_url.c
  image.c
  jpeg.c
  png.c
  resize.c
  webp.c
)
sankan_link_packages(sankan_core libjpeg libpng libwebp libwebpdemux libexif)
