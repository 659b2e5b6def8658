/* Clears one meaning of the event table's field macros, so that the next can be defined. */
#undef RT_U32
#undef RT_S32
#undef RT_U64
#undef RT_HEX32
#undef RT_HEX64
#undef RT_ENUM
#undef RT_NAME
#undef RT_STRING
#undef RT_ADDRESS
#undef RT_RESULT
#undef RT_SITE
#undef RT_SEQ
#undef RT_LAYOUT
#undef RT_EVENT
