/* libavcodec alone, for the floor column of clips.py: it is handed packets and gives nothing back. */

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

typedef struct {
    AVCodecContext *decoder;
    AVFrame *frame;
    AVPacket **packets;
    int count;
} Floor;

Floor *floor_open(const char *path) {
    AVFormatContext *input = NULL;
    if (avformat_open_input(&input, path, NULL, NULL) < 0 || avformat_find_stream_info(input, NULL) < 0)
        return NULL;
    const AVCodec *codec;
    int stream = av_find_best_stream(input, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);
    if (stream < 0)
        return NULL;
    Floor *floor = calloc(1, sizeof *floor);
    floor->frame = av_frame_alloc();
    floor->decoder = avcodec_alloc_context3(codec);
    avcodec_parameters_to_context(floor->decoder, input->streams[stream]->codecpar);
    floor->decoder->thread_count = 1;
    if (avcodec_open2(floor->decoder, codec, NULL) < 0)
        return NULL;
    AVPacket *packet = av_packet_alloc();
    while (av_read_frame(input, packet) >= 0) {
        if (packet->stream_index == stream) {
            floor->packets = realloc(floor->packets, (floor->count + 1) * sizeof packet);
            floor->packets[floor->count++] = av_packet_clone(packet);
        }
        av_packet_unref(packet);
    }
    av_packet_free(&packet);
    avformat_close_input(&input);
    return floor;
}

int floor_count(Floor *floor) { return floor->count; }
int64_t floor_time(Floor *floor, int packet) { return floor->packets[packet]->pts; }
int floor_is_key(Floor *floor, int packet) { return floor->packets[packet]->flags & AV_PKT_FLAG_KEY; }

/* Decodes these packets and drains. Writes each picture's time to `times`, and returns their number. */
int floor_decode(Floor *floor, const int *packets, int count, int references_only, int64_t *times) {
    int pictures = 0;
    floor->decoder->skip_frame = references_only ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    for (int i = 0; i <= count; i++) {
        if (avcodec_send_packet(floor->decoder, i < count ? floor->packets[packets[i]] : NULL) < 0)
            return -1;
        while (avcodec_receive_frame(floor->decoder, floor->frame) == 0 && pictures < count)
            times[pictures++] = floor->frame->pts;
    }
    av_frame_unref(floor->frame);
    avcodec_flush_buffers(floor->decoder);
    return pictures;
}
