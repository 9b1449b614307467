# Usage: cmake -DFILES=A;B -DOUTPUT=page_files.c -P embed_page.cmake
set(arrays "")
set(table "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} array)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}};\n")
  string(APPEND table "    {\"${name}\", ${array}, sizeof ${array}},\n")
endforeach()
file(WRITE ${OUTPUT}
  "#include \"page.h\"\n${arrays}const sv_page_file SV_PAGE_FILES[] = {\n${table}    {0}};\n")
